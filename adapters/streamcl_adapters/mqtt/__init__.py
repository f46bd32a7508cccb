"""The bridge between an MQTT broker and the service."""
