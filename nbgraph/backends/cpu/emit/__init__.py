"""A kernel's description to explicit vector IR. Everything here sees templates only, never a nest's own numbers."""
