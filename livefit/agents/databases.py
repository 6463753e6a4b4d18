"""The database that a request of line protocol names, as tags for all its lines."""

from collections.abc import Mapping

Tags = tuple[tuple[str, str], ...]

# Telegraf's default. It is also that of a request that names none, and adds no tag.
_DEFAULT_DATABASE = "telegraf"
_DEFAULT_POLICY = "autogen"
_NO_ORG = "-"  # InfluxDB 1.8 has clients of version 2 send this.


def tags_of_query(query: Mapping[str, str]) -> Tags:
    """A bucket is "database/policy", as in InfluxDB. The underscores keep clear of agents' tags."""
    database, _, policy = query.get("bucket", "").partition("/")
    database = database or query.get("db") or _DEFAULT_DATABASE
    policy = policy or query.get("rp") or _DEFAULT_POLICY
    org = query.get("org") or query.get("orgID") or _NO_ORG
    named = (
        ("_db", database, _DEFAULT_DATABASE),
        ("_rp", policy, _DEFAULT_POLICY),
        ("_org", org, _NO_ORG),
    )
    return tuple((tag, value) for tag, value, default in named if value != default)
