# MOVED: ghtide.enrichment.profiles
from ghtide.enrichment.profiles import Crawl as Crawl
from ghtide.enrichment.profiles import crawl_by_id as crawl_by_id
