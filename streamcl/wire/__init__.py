"""What the service and its clients agree on. It imports only msgspec and pyzmq."""
