"""The service's HTTP port: Prometheus metrics, health checks and the dashboard."""
