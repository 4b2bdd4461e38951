from contextlib import closing

from injector.campaign.campaign import Plan, run_campaign


def rows_of(golden, output, jobs=1, scheduler=None, **plan):
    with closing(run_campaign(golden, output, Plan(**plan), jobs=jobs, scheduler=scheduler)) as results:
        return list(results.rows())
