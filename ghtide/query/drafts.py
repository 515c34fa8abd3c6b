# MOVED: ghtide.io.files
from ghtide.io.files import output_file

drafted = output_file  # RENAMED
