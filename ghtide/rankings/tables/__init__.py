# MOVED: ghtide.io.tables
from ghtide.io.tables import read_table as read_table
