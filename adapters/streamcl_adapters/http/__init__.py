"""The HTTP adapter, which passes JSON requests and line protocol to the service."""
