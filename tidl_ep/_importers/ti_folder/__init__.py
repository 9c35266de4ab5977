"""TI's model folders: `model/`, `artifacts/` and the `param.yaml` that describes them."""
