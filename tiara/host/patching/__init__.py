"""The wrappers through which TiARA, PromptBlend and the samplers reach a model call."""
