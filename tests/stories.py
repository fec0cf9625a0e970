"""A small graph in the API format: Story, the Queue Sampler and Decode Long on the demo model."""


def film_graph(script, weights="shared", **sampler):
    size = {"width": 64, "height": 64, "length": 29, "batch_size": 1}
    settings = {"seed": 1, "steps": 4, "cfg": 2.0, "window": 0, "preset": "default", "length": ["2", 3]}
    links = {"model": ["2", 0], "positive": ["2", 1], "negative": ["2", 2], "latent_image": ["3", 0], "vae": ["1", 2]}
    saving = {"filename_prefix": "film", "format": "auto", "codec": "auto"}
    nodes = {
        "1": ("TiARA_DemoModel", {"weights": weights}),
        "2": ("TiARA_Story", {"model": ["1", 0], "clip": ["1", 1], "script": script, "fps": 0.0}),
        "3": ("EmptyHunyuanLatentVideo", size),
        "4": ("TiARA_QueueSampler", links | settings | sampler),
        "5": ("TiARA_DecodeLong", {"samples": ["4", 0], "vae": ["1", 2], "fps": ["2", 4]}),
        "9": ("SaveVideo", {"video": ["5", 0]} | saving),
    }
    return {key: {"class_type": kind, "inputs": inputs} for key, (kind, inputs) in nodes.items()}
