"""The public addresses that `catalog update` reads for each provider. None needs an account."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import httpx

from fleetfit.catalogs.download import Progress, fetch, shown
from fleetfit.catalogs.files import open_bytes
from fleetfit.catalogs.sources import azure_retail, gcp_pricing, skypilot
from fleetfit.catalogs.sources.listing import Listing
from fleetfit.market.narrowing import matching
from fleetfit.model.errors import BackendError
from fleetfit.text.files import SourceFile

# The second is SkyPilot's own mirror of the first.
SKYPILOT = (
    "https://raw.githubusercontent.com/skypilot-org/skypilot-catalog/master/catalogs/v8",
    "https://skypilot-catalog.s3.us-east-1.amazonaws.com/catalogs/v8",
)
GCP_PRICING = (
    "https://raw.githubusercontent.com/Cyclenerd/google-cloud-pricing-cost-calculator"
    "/master/pricing.yml"
)
AZURE_PRICES = "https://prices.azure.com/api/retail/prices"

_AZURE_FILTER = (
    "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and armRegionName eq '{}'"
    " and contains(productName, 'Windows') eq false"
)
_AZURE_VERSION = "2023-01-01-preview"
_AZURE_AT_ONCE = 4
_MOST_AZURE_PAGES = 200  # of 1,000 prices, for one region


def source_name(provider: str) -> str:
    prices = {"gcp": "Google Cloud Pricing and Cost Calculator", "azure": "Azure Retail Prices"}
    return prices.get(provider, f"SkyPilot's {provider} catalog")


def fetch_listings(
    client: httpx.Client, provider: str, region: str | None, progress: Progress
) -> list[Listing]:
    """SkyPilot says what is sold where. Its prices are wrong for Google and stale for Azure."""
    types = _skypilot(client, provider, progress)
    if provider == "gcp":
        file = _file(client, GCP_PRICING, "gcp prices", progress)
        _expect(gcp_pricing.recognises(file), file)
        prices = gcp_pricing.read(file, provider)
    elif provider == "azure":
        regions = {offer.region for offer in types.offers if offer.region}
        regions = matching(region, regions) if region else regions
        if not regions:
            return [types]  # the caller says which regions there are
        prices = _azure(client, regions, progress)
    else:
        return [types]
    if not prices.prices:
        raise BackendError(f"{prices.name} gave no prices")
    return [types, prices]


def _file(client: httpx.Client, url: str, label: str, progress: Progress) -> SourceFile:
    return open_bytes(fetch(client, url, label, progress).body, shown(url))


def _expect(recognised: bool, file: SourceFile) -> None:
    if not recognised:
        what = "is not in the layout that it used to have" if file.text.strip() else "is empty"
        raise BackendError(f"{file.name} {what}")


def _skypilot(client: httpx.Client, provider: str, progress: Progress) -> Listing:
    failures = []
    for address in SKYPILOT:
        try:
            file = _file(client, f"{address}/{provider}/vms.csv", f"{provider} types", progress)
        except BackendError as error:
            failures.append(error.message)
        else:
            _expect(skypilot.recognises(file), file)
            return skypilot.read(file, provider)
    raise BackendError("; ".join(failures))


def _azure(client: httpx.Client, regions: Collection[str], progress: Progress) -> Listing:
    def pages(region: str) -> list[azure_retail.Item]:
        # By $skip until a page is empty, since NextPageLink has been known to go missing.
        query = {"api-version": _AZURE_VERSION, "$filter": _AZURE_FILTER.format(region)}
        items: list[azure_retail.Item] = []
        for _ in range(_MOST_AZURE_PAGES):
            url = httpx.URL(AZURE_PRICES, params={**query, "$skip": len(items)})
            page = azure_retail.items_of(_file(client, str(url), f"azure {region}", progress))
            if not page:
                return items
            items += page
        raise BackendError(f"{AZURE_PRICES}: the pages of {region} do not end")

    with ThreadPoolExecutor(_AZURE_AT_ONCE) as pool:
        items = list(chain.from_iterable(pool.map(pages, sorted(regions))))
    return azure_retail.listing_of(AZURE_PRICES, items)
