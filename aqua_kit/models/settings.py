"""The `train` block of `params.yaml`."""

from pydantic import Field, StrictBool

from aqua_kit.llm.settings import POLICY
from aqua_kit.storage import Record


class Roles(Record):
    propose: str = Field(POLICY, description="Who proposes: `policy`, or a name under llm.models")


class Training(Record):
    enabled: StrictBool = Field(True, description="False skips the work, and the report says so")
    roles: Roles = Roles()
