"""The audit's sections. Each is one module, with one function that returns one typed result."""

from roe.privacy.attacks.keyless import prepare_with_own_keys
from roe.privacy.sections.attributes import measure_attributes
from roe.privacy.sections.base import Step
from roe.privacy.sections.claimant import measure_claimant
from roe.privacy.sections.irreversibility import measure_irreversibility
from roe.privacy.sections.multiplicity import measure_multiplicity
from roe.privacy.sections.revocability import measure_revocability
from roe.privacy.sections.side_information import measure_side_information
from roe.privacy.sections.unlinkability import measure_linkage, measure_without_keys

KEYLESS = Step("attacker's own keys", prepare_with_own_keys, cost=2)

# In the order of the report.
SECTIONS = (
    Step("linkage_without_keys", measure_without_keys, cost=3, needs=(KEYLESS.name,)),
    Step("linkage", measure_linkage, cost=1, needs=("linkage_without_keys", "irreversibility")),
    Step("irreversibility", measure_irreversibility, cost=6, needs=(KEYLESS.name,)),
    Step("revocability", measure_revocability, cost=1),
    Step("multiplicity", measure_multiplicity, cost=5, needs=("irreversibility", KEYLESS.name)),
    Step("side_information", measure_side_information, cost=2),
    Step("claimant", measure_claimant, cost=3),
    Step("attributes", measure_attributes, cost=2),
)
