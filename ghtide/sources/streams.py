# MOVED: ghtide.io.streams
from ghtide.io.streams import file_chunks as file_chunks
