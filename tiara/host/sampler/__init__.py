"""From a sampler node's inputs to a long latent."""
