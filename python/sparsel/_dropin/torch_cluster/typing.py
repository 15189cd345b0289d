"""What programs ask the original about its build."""

WITH_PTR_LIST = False
