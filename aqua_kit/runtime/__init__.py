"""Where a study's files are kept, and what runs its stages: DVC, papermill and Dask."""
