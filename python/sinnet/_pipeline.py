"""spaCy's pipelines and their documents. They are the engine's classes, which `_pipeline.pyi` describes."""

from ._native import Doc, MorphAnalysis, Pipeline, Span, Token

__all__ = ["Doc", "MorphAnalysis", "Pipeline", "Span", "Token"]
