# MOVED: ghtide.query.histories
from ghtide.query.histories import hidden_repos as hidden_repos
