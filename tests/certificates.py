"""A certificate authority for one test run."""

import trustme


def write_certificates(folder):
    """Files named ca, server, server-key, client and client-key."""
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca")
    for name in ("server", "client"):
        issued = authority.issue_cert("localhost", "127.0.0.1")
        issued.cert_chain_pems[0].write_to_path(folder / name)
        issued.private_key_pem.write_to_path(folder / f"{name}-key")
    return folder
