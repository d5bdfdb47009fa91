from pathlib import Path

from examples.clinic import postgres
from examples.fleet.mesh import Mesh, run
from examples.fleet.person import Person


def story(mesh: Mesh) -> None:
    """Two agents ask for a medical history, and one gets it."""
    mesh.server("records", "examples.clinic.records", DATABASE_URL=postgres.start(mesh))
    mesh.server("appointments", "examples.clinic.appointments")
    for agent in ("triage", "pediatrics", "oncology"):
        mesh.agent(agent, f"examples.clinic.{agent}")
    staff = mesh.client("staff")
    mesh.wait()

    child = {"patient_id": "P-101", "department": "pediatrics"}
    Person("receptionist", staff).ask("triage", "Book a visit, and tell me the medical history.", child)
    Person("pediatrician", staff).ask("pediatrics", "Who has an appointment?", {})
    Person("oncologist", staff).ask("oncology", "Tell me the medical history.", {"patient_id": "P-202"})


run(story, Path(__file__).with_name("policy.yaml"))
