from contextlib import closing

from injector.campaign.campaign import run_campaign
from injector.campaign.plan import Plan


def rows_of(golden, output, jobs=1, scheduler=None, **plan):
    with closing(run_campaign(golden, output, Plan(**plan), jobs=jobs, scheduler=scheduler)) as results:
        return list(results.rows())
