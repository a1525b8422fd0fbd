"""Detection of drafts that duplicate an ad."""

from adwhy.data.roles import ColumnRoles
from adwhy.tasks.drafts.duplicate_ads import is_duplicate_ad


def test_duplicate_detection_compares_words_files_and_tags(tmp_path):
    for name, content in {"ad.png": b"1", "upload.png": b"1", "other.png": b"2"}.items():
        (tmp_path / name).write_bytes(content)
    roles = ColumnRoles(
        text=("H1", "H2"), pools=(("H1", "H2"),), image=("Image",), field=("Audience", "Format", "Price")
    )
    ad = {"H1": "Boots for $1.50", "H2": "Shop now.", "Image": str(tmp_path / "ad.png")}
    ad |= {"Audience": "Students", "Format": "UGC", "Price": 30.0}

    def is_duplicate(**changes):
        return is_duplicate_ad(roles, ("Audience",), ad | changes, ad)

    assert is_duplicate(H1="shop now!", H2="Boots  for $1.50")
    assert is_duplicate(Image=str(tmp_path / "upload.png"), Audience="Parents", Format=None, Price=20.0)
    assert not is_duplicate(H1="Boots for $150")
    assert not is_duplicate(H2="")
    assert not is_duplicate(Image=str(tmp_path / "other.png"))
    assert not is_duplicate(Format="Studio")
    assert not is_duplicate_ad(ColumnRoles(field=("Format",)), (), ad, ad)
