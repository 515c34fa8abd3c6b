# MOVED: ghtide.io.files
from ghtide.io.files import atomic_write
from ghtide.io.files import remove_abandoned as remove_abandoned
from ghtide.io.files import remove_own as remove_own
from ghtide.io.files import scratch_folder as scratch_folder

draft_of = atomic_write  # RENAMED
