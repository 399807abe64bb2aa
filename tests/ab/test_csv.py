import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxbandit as jb

CLEAN = "variant,visitors,conversions\nControl,12000,1200\nNew é,1000000,130\n"
EXPECTED = {"Control": [12000, 1200], "New é": [1000000, 130]}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "past.csv"

    def read(contents, **options):
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return jb.ab.read_csv(path, **options).T.to_dict("list")

    return read


@pytest.mark.parametrize(
    "contents",
    [
        CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", ending) for ending in ("\r\n", "\r", ",,\n", "\n\n,,\n")),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Test 7: visitors, conversions; by variant\n\nsep=,\n" + CLEAN,
        CLEAN.replace("variant,visitors,conversions", " Variation Name ,UNIQUE_VISITORS,Orders"),
        CLEAN.replace("12000,1200", '"12,000", "1,200"').replace("1000000", '"10,00,000"'),
        CLEAN.replace(",", ";").replace("12000;1200", "12.000;1.200").replace("1000000", "1.000.000,00"),
        CLEAN.replace("12000,1200", "12 000,1\u202f200.0").replace("1000000", "1E+06"),
        *(f"{CLEAN}{name},1012000,1330\n" for name in ("Total (2 variants)", "All variants")),
        CLEAN.replace("12000,1200", "6000,600\nvariant,visitors,conversions\n control ,6000,600"),
        "Conversion %,Conversions,Visitors,Variant\n0%,130,1000000,New é\n10%,1200,12000,Control",
    ],
)
def test_a_file_as_people_export_it(read, contents):
    assert list(read(contents).items()) == list(EXPECTED.items())


@pytest.mark.parametrize("encoding", ["windows-1252", "latin-1", "utf-8-sig", "utf_16_le", "mac_roman"])
def test_options_name_the_columns_the_control_and_the_encoding(read, encoding):
    contents = CLEAN.replace("variant,visitors,conversions", "Seite,Besucher,Käufe").encode(encoding)
    columns = {"variant_column": "seite", "visitors_column": "Besucher", "conversions_column": "KÄUFE"}
    assert list(read(contents, **columns, control="new é", encoding=encoding).items()) == [*EXPECTED.items()][::-1]


@pytest.mark.parametrize(
    "names",
    [
        ("Current", "Variant A"),
        ("A", "B (new vs baseline)"),
        ("0", "1"),
        ("FALSE", "TRUE"),
        ("Variant 1", "Variant 2"),
        ("page_control", "page_a"),
        ("No offer", "Coupon"),
        ("C", "T"),
    ],
    ids=str,
)
def test_the_control_goes_by_its_name_and_never_by_its_row(read, names):
    for order in names, names[::-1]:
        assert tuple(read("arm,users,orders\n{},9,1\n{},9,2".format(*order))) == names


@pytest.mark.parametrize("names", [("red", "blue"), ("gate_30", "gate_40"), ("Control 1", "Control 2")], ids=str)
def test_a_control_that_no_name_gives_is_asked_for(read, names):
    contents = "arm,users,orders\n{},9,1\n{},9,2".format(*names)
    with pytest.raises(jb.InputError, match="do not say which is the control; name it with --control"):
        read(contents)
    assert tuple(read(contents, control=names[1])) == names[::-1]


@pytest.mark.parametrize(
    "contents",
    [
        "variant,visitors,conversion rate\nA,4,25%\nB,5,60%",
        "variant;visitors;CR (%)\nA;4;25,0\nB;5;60",
        "variant,visitors,rate\nA,4,0.25\nB,5,0.6",
        "variant,successes,failures\nA,1,3\nB,3,2",
        "title,outcome,count\nA,clicked,1\nA,did not click,3\nB,clicked,3\nB,did not click,2",
        "group,converted,users\nA,1,1\nA,0,3\nB,0,2\nB,1,3",
        "variant,False,True\nA,3,1\nB,2,3",
        "arm,result,count\nA,converted,1\nA,bounced,3\nB,converted,3\nB,bounced,2",
        "date,A users,A orders,B users,B orders\n1/5/24,3,1,3,2\n1/12/24,1,0,2,1",
        "device,arm,n,orders\nphone,A,3,1\nphone,B,3,2\npc,A,1,0\npc,B,2,1\nAll devices,A,4,1\nAll devices,B,5,3",
        "B,A\n1,0\n1,1\n1,0\n0,0\n0,",
        "variant,visits,converted\n" + "A,1,1\n" + "A,0,0\n" * 3 + "B,1,1\n" * 3 + "B,0,0\n" * 2,
        "device,variant,visitors,conversions\nphone,A,3,1\nphone,B,3,2\ndesk,A,1,0\ndesk,B,2,1",
        "Datum,variant,visitors,conversions\n30.01.24,A,3,1\n30.01.24,B,3,2\n31.01.24,A,1,0\n31.01.24,B,2,1",
        "day,variant,visitors,conversions\n1,A,3,1\n1,B,3,2\n2,A,1,0\n2,B,2,1\nTotal,,9,4",
    ],
)
def test_each_shape(read, contents):
    assert list(read(contents).items()) == [("A", [4, 1]), ("B", [5, 3])]


@pytest.mark.parametrize("spread", ["std\nA,2,0,2\nA,2,4,2\nB,9,-1.5,3", "variance\nA,2,0,4\nA,2,4,4\nB,9,-1.5,9"])
def test_summaries_of_a_continuous_metric_are_pooled(read, spread):
    assert read(f"variant,n,mean,{spread}") == {"A": pytest.approx([4, 2, 8**0.5]), "B": [9, -1.5, 3]}


def test_a_flag_that_marks_the_control(read):
    assert list(read("is_control,n,orders\n0,9,1\n1,8,2")) == ["1", "0"]


def test_a_filter_that_matches_nothing_is_an_error(read):
    with pytest.raises(jb.InputError, match="no row has variant = 'Nwe'; that column holds Control and New é"):
        read(CLEAN, where="variant!=Nwe")


def test_two_spellings_are_one_variant(read):
    assert read("variant,converted\nA,0\nA,1\nCaf\u00e9,1\nCafe\u0301,0\nCAFÉ\u200b,1") == {"A": [2, 1], "Café": [3, 2]}


TWO_TESTS = "trial,variant,visitors,conversions\ne1,A,900,9\ne1,B,100,2\ne2,A,100,20\ne2,B,900,190\n"
GROWING = "date,variant,visitors,conversions\n2/1/2024,A,200,9\n2/1/2024,B,210,12\n1/1/2024,A,100,5\n1/1/2024,B,99,6\n"
PEOPLE = "user_id,variant,converted\n7,A,0\n7,A,1\n8,A,0\n9,B,1\n9,A,1\n10,B,0\n11,B,1\n"
BLANKS = "variant,converted\nA,1\nA,\nA,0\nB,n/a\nB,1\n"
UNNAMED = "variant,converted\nA,1\nA,0\nB,1\nB,1\n(not set),0\n"
SESSIONS = "group,sessions,converted\nA,9,1\nA,3,0\nA,4,0\nB,2,1\nB,2,1\n"


@pytest.mark.parametrize(
    ("contents", "question", "options", "expected"),
    [
        (TWO_TESTS, "'trial' splits the rows.*--where trial=e1", {"where": {"trial": "e2"}}, [[100, 20], [900, 190]]),
        (TWO_TESTS, "--add-over trial", {"add_over": "Trial"}, [[1000, 29], [1000, 192]]),
        (TWO_TESTS.replace("trial", "metric"), "'metric' splits", {"where": "metric!=E2"}, [[900, 9], [100, 2]]),
        (GROWING, "may be running totals.*--rows running", {"rows": "running"}, [[200, 9], [210, 12]]),
        (GROWING, "--rows daily", {"rows": "daily"}, [[300, 14], [309, 18]]),
        (PEOPLE, "user_id 9 is in rows 5 and 6, under 'B' and 'A'", {"repeats": "merge"}, [[2, 1], [2, 1]]),
        (PEOPLE, "--repeats keep", {"repeats": "keep"}, [[4, 2], [3, 2]]),
        (BLANKS, "row 3 has no conversions, like 1 more.*--blanks zero", {"blanks": "zero"}, [[3, 1], [2, 1]]),
        (BLANKS, "--blanks drop", {"blanks": "drop"}, [[2, 1], [1, 1]]),
        (UNNAMED, r"row 6 has no variant \('\(not set\)'\)", {"blanks": "drop"}, [[2, 1], [2, 2]]),
        (SESSIONS, "as if each row were one visitor", {"rows": "visitors"}, [[3, 1], [2, 2]]),
        (SESSIONS, "--visitors-column", {"visitors_column": "sessions"}, [[16, 1], [4, 2]]),
        (
            "arm,n,orders\nA,9,1\nB,0,0\nC,8,2",
            "row 3: the variant 'B' has no visitors",
            {"where": "arm!=B"},
            [[9, 1], [8, 2]],
        ),
    ],
)
def test_a_doubt_is_a_question_and_its_option_settles_it(read, contents, question, options, expected):
    with pytest.raises(jb.InputError, match=question):
        read(contents)
    assert list(read(contents, **options).values()) == expected


def test_a_refusal_names_all_that_is_missing_and_the_shapes(read):
    with pytest.raises(jb.InputError, match=r"(?s)--variant-column.*--std-column.*are accepted.*outcome, count"):
        read("foo,visitors,mean\n1,5,2\n2,5,3\n")


@given(st.lists(st.tuples(st.integers(1, 3), st.booleans(), st.booleans()), min_size=1, max_size=30), st.randoms())
def test_visitors_and_their_daily_counts_read_alike_in_any_order(visits, random):
    visits = [*visits, (1, False, True), (1, True, False)]
    random.shuffle(visits)
    rows = pd.DataFrame(visits, columns=["day", "treatment", "converted"])
    daily = rows.groupby(["day", "treatment"])["converted"].agg(visitors="size", conversions="sum")
    pd.testing.assert_frame_equal(jb.ab.readout(rows, rows="visitors"), jb.ab.readout(daily, rows="daily"))


def test_a_row_for_each_visitor(read):
    rows = "user,group,converted\n1,B,TRUE\n2,A,0\n3,B,no\n4,B,1.0\n5,A,False\n"
    assert list(read(rows).items()) == [("A", [2, 0]), ("B", [3, 2])]
    spending = "arm;spent\nNA;1.001,5\nNA;1.003,5\n007;-1\n007;-1\n007;2,0\n"
    assert read(spending, control="NA") == {"NA": [2, 1002.5, 2**0.5], "007": [3, 0, 3**0.5]}


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (CLEAN.replace("1200\n", "12001\n"), r"row 2 has more conversions \(12,001\) than visitors \(12,000\)"),
        ("\n" + CLEAN.replace("130", "−130"), "row 4: conversions cannot be negative"),
        (CLEAN.replace("130", "13.5"), "row 3: conversions must be a whole number, not '13.5'"),
        (CLEAN.replace("130", "13%"), "row 3: conversions must be a whole number"),
        (CLEAN.replace(",130", ""), "row 3 has no conversions"),
        (CLEAN.replace("12000", "12,000"), "row 2 has more cells than the header"),
        (CLEAN.replace("12000,1200", '"12,000",1.200'), "row 2: the file uses both"),
        (CLEAN.replace("visitors", "people"), "with no column of visitors each row is one visitor"),
        (
            "page,site,visitors,conversions\nA,x,9,1\nB,y,9,2",
            "no column for the variant; name it with --variant-column",
        ),
        (CLEAN.replace("New", '"New'), "a quote is never closed"),
        (CLEAN.encode("utf-16-le"), "not utf-8 text"),
        ("stage,arm,n,orders\ncart,A,90,9\ncart,B,99,9\npay,A,9,1\npay,B,9,2", "'stage' splits the rows"),
        ("day,arm,n,orders\n" + "1,A,90,9\n1,B,99,9\n" * 2, "row 4: arm 'A' has the same day and counts"),
        ("user,arm,views,clicks\n1,A,9,2\n2,A,3,0\n3,B,5,5\n4,B,1,0", "one person with several visits"),
        ("day,arm,buyers,revenue\n1,A,9,90\n1,B,1,10\n2,A,8,80\n2,B,2,20", "one row for each variant and day"),
        ("arm,n,clicks,conversion rate\nA,900,9,1%\nB,900,30,0.5%", "could be 'clicks' or 'conversion rate'"),
        ("version,ab_variant,n,orders\n1,A,9,1\n2,B,9,2", "could be in 'version' and 'ab_variant'"),
        (CLEAN + "All users,1011000,1330\n", "'All users' is not the sum"),
        (",A,B\nconverted,50,90\nnot converted,950,910", "no column for the"),
        (
            "arm,n,orders\n" + "".join(f"A,{n},{n // 9}\nB,{n},{n // 8}\n" for n in (900, 2000, 2000, 1998, 2000)),
            "running",
        ),
        ("day,arm,n,orders\n1,A,9,1\n2,B,9,1", "'B' never ran in the same period as the control"),
        ("arm,n,rate\nA,9,5%\nB,9,0.06", "row 3: rate is '0.06', with no % sign"),
        ("arm,users,sessions,orders\nA,5,9,1", "could be in 'users' and 'sessions'"),
        (CLEAN + "Total,5,1\n", "'Total' is not the sum"),
        (CLEAN.replace("New é", "control"), "at least 2 variants"),
        (CLEAN.encode("cp1252"), "not utf-8 text"),
        ("variant,visitors,conversions\n", "no rows below the header"),
        ("", "it is empty"),
        (CLEAN + "Gesamt,1012000,1330\n", "'Gesamt' is the sum of the others"),
        (CLEAN + "All,1011000,1330\n", "'All' is not the sum"),
        ("id,group,sessions,converted\n1,A,9,1\n2,A,3,0\n3,B,1,0", "as if each row were one visitor"),
        ("variant,exposed,conversions\nA,900,1\nB,900,0", "one row for each variant, but no column of visitors"),
    ],
)
def test_a_fault_is_named(read, contents, message):
    with pytest.raises(jb.InputError, match=f"past.csv: .*{message}"):
        read(contents)


def test_an_ambiguous_value_is_not_guessed(read):
    with pytest.raises(jb.InputError, match=r"row 2: 1\.234 could be 1\.234 or 1234"):
        read("arm,spent\nA,1.234\nB,5\n")
    assert read("arm,spent\nA,1.234\nA,2\nB,5\nB,6", decimal=",")["A"][1] == 618


@given(st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(',;"\n\0.-e019 a', max_size=6))
def test_any_damage_gives_counts_or_a_clear_error(read, place, length, text):
    try:
        table = read(CLEAN[:place] + text + CLEAN[place + length :])
    except jb.InputError:
        return
    assert all(0 <= conversions <= visitors for visitors, conversions in table.values())
