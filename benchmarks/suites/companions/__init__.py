"""torch_scatter, torch_cluster and pyg-lib: the same calls on ours and on the originals."""
