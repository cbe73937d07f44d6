/* Template instances from the standard library would otherwise be exported. */
{ local: _Z*; };
