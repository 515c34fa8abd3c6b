# MOVED: ghtide.io.csv
from ghtide.io.csv import folded as folded
