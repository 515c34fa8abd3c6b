"""The dashboards, the metrics' API and the endpoint for Prometheus."""

from ghtide.web.metrics.routes import router as router
