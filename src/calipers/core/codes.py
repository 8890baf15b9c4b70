"""DICOM codes that several results share. They are from PS3.16, unless they are our own."""

from calipers.core.measurement import Code, own_code

MEAN = Code("373098007", "SCT", "Mean")
MAXIMUM = Code("56851009", "SCT", "Maximum")
AREA = Code("42798000", "SCT", "Area")
LENGTH = Code("410668003", "SCT", "Length")
PERIMETER = Code("131191004", "SCT", "Perimeter")

WHOLE_BODY = Code("38266002", "SCT", "Entire body")
HEIGHT = Code("8302-2", "LN", "Patient Height")
WEIGHT = Code("29463-7", "LN", "Patient Weight")
BODY_SURFACE_AREA = Code("8277-6", "LN", "Body Surface Area")

FETUS = Code("121026", "DCM", "Fetus")
OBSTETRIC_SCAN = Code("268445003", "SCT", "Obstetric US scan")
HEAD = Code("69536005", "SCT", "Head")
ABDOMEN = Code("818981001", "SCT", "Abdomen")
FEMUR = Code("71341001", "SCT", "Femur")
HC = Code("11984-2", "LN", "Head Circumference")
BPD = Code("11820-8", "LN", "Biparietal Diameter")
OFD = Code("11851-3", "LN", "Occipital-Frontal Diameter")
AC = Code("11979-2", "LN", "Abdominal Circumference")
FL = Code("11963-6", "LN", "Femur Length")
EFW = Code("11727-5", "LN", "Estimated Weight")
HADLOCK_EFW = Code("11746-5", "LN", "EFW by AC, FL, HC, Hadlock 1985")
HADLOCK_EFW_CHART = Code("33162-9", "LN", "EFW by GA, Hadlock 1991")
GESTATIONAL_AGE = Code("18185-9", "LN", "Gestational Age")
KNOWN_AGE = own_code("KNOWN-AGE", "From dates or as stated, not from the pictures")
CENTILE = Code("125012", "DCM", "Growth Percentile Rank")
Z_SCORE = Code("125013", "DCM", "Growth Z-score")

APICAL_VIEWS = {
    "2CH": Code("399232001", "SCT", "Apical two chamber"),
    "4CH": Code("399214001", "SCT", "Apical four chamber"),
}
END_DIASTOLE = Code("416190007", "SCT", "End diastole")
END_SYSTOLE = Code("416430001", "SCT", "End Systole")
SINGLE_PLANE_DISCS = Code("125208", "DCM", "Method of Disks, Single Plane")
BIPLANE_DISCS = Code("125207", "DCM", "Method of Disks, Biplane")
