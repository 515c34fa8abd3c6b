# MOVED: ghtide.stores.firestore.database
from ghtide.stores.firestore.database import PARTS as PARTS
from ghtide.stores.firestore.database import part_paths as part_paths
from ghtide.stores.firestore.database import read_parts as read_parts
