import re

from support import ROOT

LAYERS = re.findall(r"^\| `(\w+)/` \|", (ROOT / "docs" / "architecture.md").read_text(), re.MULTILINE)
FORMATS = ("table/delta/", "table/iceberg/", "table/hudi/")


def test_each_layer_uses_only_those_above_it_and_no_format_leaves_its_folder():
    assert sorted(LAYERS) == sorted(folder.name for folder in (ROOT / "src").iterdir())
    faults = []
    for path in [*ROOT.glob("src/**/*.cc"), *ROOT.glob("src/**/*.h")]:
        name = str(path.relative_to(ROOT / "src"))
        for used in re.findall(r'#include "(.*)"', path.read_text()):
            is_later = LAYERS.index(used.split("/")[0]) > LAYERS.index(name.split("/")[0])
            is_foreign = used.startswith(FORMATS) and not name.startswith(
                ("/".join(used.split("/")[:2]), "table/table.cc")
            )
            if is_later or is_foreign:
                faults.append((name, used))
    assert faults == []
