/* Keeps the library's copy of the C++ runtime to itself. */
{
  local: _Z*;
};
