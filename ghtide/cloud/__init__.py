"""The serverless pipeline: the extractor, Pub/Sub and the processor."""
