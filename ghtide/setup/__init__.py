"""Getting started: `ghtide init` and `ghtide doctor`."""
