from app.settings import Settings
from tests.support.settings_page import PAGE, current_page, default


def test_the_page_is_current():
    assert PAGE.read_text() == current_page(), "run ./dev docs"
    assert PAGE.read_text().count("\n| `TASKGAUGE_") == len(Settings.model_fields)


def test_each_default_on_the_page_reads_back_as_that_default():
    fields = Settings.model_fields
    shown = {name: text for name, field in fields.items() if (text := default(name, field))}
    settings = Settings(**shown)
    assert {name: getattr(settings, name) for name in shown} == {
        name: fields[name].default for name in shown
    }
