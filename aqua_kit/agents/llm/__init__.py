"""Language models behind any OpenAI-compatible endpoint, with every exchange recorded for replay."""
