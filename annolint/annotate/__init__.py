"""`annotate`: names the axes that a run has recorded, and writes them as 数据流层 notes."""
