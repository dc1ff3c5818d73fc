version: v2
lint:
  use:
    - STANDARD
breaking:
  use:
    - FILE
    # A field may become `optional`, which changes neither its bytes nor the code that sets it.
    - FIELD_WIRE_JSON_COMPATIBLE_CARDINALITY
  except:
    - FIELD_SAME_CARDINALITY
