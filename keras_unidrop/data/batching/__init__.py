"""From token ids to batches of a few fixed shapes, kept on disk and read in any order."""
