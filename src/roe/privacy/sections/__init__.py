"""The audit's sections. Each is one module, with one function that returns one typed result."""

from roe.privacy.sections.attributes import measure_attributes
from roe.privacy.sections.base import Section
from roe.privacy.sections.claimant import measure_claimant
from roe.privacy.sections.irreversibility import measure_irreversibility
from roe.privacy.sections.multiplicity import measure_multiplicity
from roe.privacy.sections.revocability import measure_revocability
from roe.privacy.sections.side_information import measure_side_information
from roe.privacy.sections.unlinkability import measure_linkage

# In the order of the report.
SECTIONS = (
    Section("linkage", measure_linkage, cost=4, needs="irreversibility"),
    Section("irreversibility", measure_irreversibility, cost=8),
    Section("revocability", measure_revocability, cost=1),
    Section("multiplicity", measure_multiplicity, cost=5, needs="irreversibility"),
    Section("side_information", measure_side_information, cost=2),
    Section("claimant", measure_claimant, cost=3),
    Section("attributes", measure_attributes, cost=2),
)
