"""How the person overrules the guard in an agent program. docs/control.md describes it."""
