"""The keys that a report can group by, each with its SQL."""

from injector.results.targets import Flip

GROUPS = {
    "function": "function",
    "line": "source",
    "source": "source",
    "instruction": "iif(address IS NULL, '', printf('0x%x: %s', address, instruction))",
    "operand": "operand",
    "bit": "nullif(bit, -1)",
    "cause": "cause",
    "detail": "detail",
    "operator": "operator",
    "odc_type": "odc_type",
    "change": "change",
    "latent": "latent",
    **{label: label for label in Flip._fields},
    "file_offset": "iif(file_offset IS NULL, '', printf('0x%x', file_offset))",
}
