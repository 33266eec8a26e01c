"""The main job on Dask."""
