"""Tritech Gemini logs: `.glf` from Genesis, and `.ecd` from the older Gemini software."""
