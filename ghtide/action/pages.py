# MOVED: ghtide.action.git
from ghtide.action.git import set_up_pages as set_up_pages
