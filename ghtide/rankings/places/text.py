# MOVED: ghtide.rankings.places.gazetteer
from ghtide.rankings.places.gazetteer import deletions as deletions
from ghtide.rankings.places.gazetteer import key as key
from ghtide.rankings.places.gazetteer import with_initials_joined as with_initials_joined
from ghtide.rankings.places.gazetteer import words as words
