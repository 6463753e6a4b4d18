"""The Python client. It imports neither numba nor, until a fit is read, scipy.

`asynchronous` and `remote` hold the logic, once, as coroutines. They are the asyncio client, and
`sync` runs them to completion over a transport that blocks instead of suspending.
"""
