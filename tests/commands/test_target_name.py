from tests.support.commands import call, written


def test_a_lone_target_is_called_by_its_columns_name_and_answered_as_a_number(
    remote, client, tmp_path
):
    rows = "".join(f"{n % 7},{n % 7 / 3}\n" for n in range(40))
    call(
        "feed",
        written(tmp_path / "air.csv", f"load,CO (ppm)\n{rows}"),
        "--target",
        "CO (ppm)",
        *remote,
    )
    assert [target.name for target in client.status().targets] == ["CO (ppm)"]
    assert isinstance(client.predict({"load": 3}).y, float)
