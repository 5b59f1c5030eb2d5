"""What users write (regex, JSON Schema, Lark, GBNF, Python types), turned into a grammar."""
