"""Text that would end a literal, a name, a comment or a template if it were pasted in."""

TEXTS = (
    *("it's", 'say "hi"', "back`tick", "ends in \\", "\\'; DROP TABLE t; --", "a\nb", "a\r\nb", "a\tb"),
    *(
        "*/ x /*",
        "${env:HOME}",
        "$$",
        "$1 ? :x %s",
        "{{ 1 + 1 }}",
        "{% raw %}",
        "{% endraw %}",
        "{# x",
        "{0}",
    ),
    *(
        "__SQLGLOT__LB__",
        "\\__SQLGLOT__LB\n",
        "\\u0041",
        "é数😀",
        "",
        " padded ",
        "null",
        "NULL",
        "007",
        "a,b",
    ),
)
