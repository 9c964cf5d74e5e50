"""A rack of hosts in network namespaces, for scripts/rack and the tests."""
