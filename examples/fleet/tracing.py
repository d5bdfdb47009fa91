"""OpenTelemetry, which carries the trace context by which the mesh links an agent's calls into a chain."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
if os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT"):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

tracer = trace.get_tracer("fleet")


@asynccontextmanager
async def lifespan(app: object) -> AsyncIterator[None]:
    """Export the last spans as an ASGI app stops. After SIGTERM, uvicorn runs no exit handlers."""
    yield
    provider.shutdown()
